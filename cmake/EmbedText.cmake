# A script: writes the file INPUT to OUTPUT as the NUL-terminated C array SYMBOL. It lists the
# characters one by one, since C11 guarantees string literals only up to 4095.

file(READ ${INPUT} hex HEX)
string(REGEX REPLACE "(................................)" "\\1\n" hex "${hex}")
string(REGEX REPLACE "([0-9a-f][0-9a-f])" "'\\\\x\\1'," characters "${hex}")
file(WRITE ${OUTPUT} "extern const char ${SYMBOL}[];\nconst char ${SYMBOL}[] = {\n${characters}0};\n")
