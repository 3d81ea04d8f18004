/* A last chance to save something, when a signal is about to end the program. */
#ifndef TILERUN_PROFILE_FATAL_SIGNALS_H
#define TILERUN_PROFILE_FATAL_SIGNALS_H

/* A library takes no signal unasked. `tilerun run` asks. */
#define SAVE_ON_SIGNAL_VARIABLE "TILERUN_PROFILE_ON_SIGNAL"

/* From now on, an interrupt or a crash that the program does not handle calls `save` on a thread of
 * its own, and then ends the program as it would have. Calls to these two must not overlap. */
void fatal_signals_watch(void (*save)(int signal_number));

/* Does not return if a signal is about to end the program. */
void fatal_signals_unwatch(void);

#endif
