#include "include/holdfast/holdfast.h"

// Nothing else may be defined here: the linker takes this file from the archive only for a program
// that has no definition of its own.
void holdfast::api::register_classes(Registry& /*registry*/) {}
