// Telling the application of what is no failure.
#ifndef PUMICE_BASE_LOG_H
#define PUMICE_BASE_LOG_H

#include "base/error.h"

// Zero tells nobody.
typedef struct pm_logger {
    void (*write)(void *user, pumice_log_level level, const char *message);
    void *user;
} pm_logger;

// Allocates nothing. The text is made harmless as an error's is.
void pm_log(const pm_logger *logger, pumice_log_level level, const char *format, ...)
    PM_PRINTF(3, 4);

#endif
