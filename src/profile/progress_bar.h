/* One line on standard error that shows how far a long statement has come. */
#pragma once

#include "base/options.h"

/* Does nothing unless standard error is a terminal. Called once, before any statement. */
void progress_bar_start(void);
bool progress_bar_is_on(void);
/* Whether settings that a user gave leave it on. */
bool progress_bar_is_allowed(OptionList settings);
/* Once this returns, a statement that has ended is no longer on the screen. */
void progress_bar_erase(void);
