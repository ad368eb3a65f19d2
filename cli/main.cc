#include "include/holdfast/holdfast.h"

int main(int argc, char** argv) { return holdfast::api::run(argc, argv); }
