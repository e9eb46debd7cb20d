#pragma once

#include "base/list.h"

/* In place, by their bytes. */
void names_sort(NameList names);
