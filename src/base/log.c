#include "base/log.h"

void pm_log(const pm_logger *logger, pumice_log_level level, const char *format, ...)
{
    if (!logger->write)
        return;
    pumice_error line;
    va_list args;
    va_start(args, format);
    pm_vfail(&line, PUMICE_OK, format, args);
    va_end(args);
    logger->write(logger->user, level, line.message);
}
