// The lowering in docs/adding-an-operator.md compiles and links. The operator has its own tests.
#include "ops/operator.h"

#include "snippet1.inc"

int main(void)
{
    return operators[0].lower != lower_hard_sigmoid;
}
