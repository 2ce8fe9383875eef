// Every family of operators, one a line. Included several times, with PM_FAMILY defined.
PM_FAMILY(elementwise)
