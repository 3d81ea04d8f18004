/* Running another program as a shell would. */
#ifndef TILERUN_CLI_PROCESS_H
#define TILERUN_CLI_PROCESS_H

enum { EXIT_CANNOT_START = 126, EXIT_NOT_FOUND = 127, EXIT_SIGNAL_BASE = 128 };

/* Runs argv[0], found on PATH, and returns its exit status or one of the above. Requests to stop
 * this process go to the program instead, so it is never left running alone. */
int process_run(char *const *argv);

#endif
