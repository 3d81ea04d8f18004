#include "process.h"

#include <errno.h>
#include <signal.h>
#include <spawn.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static int spawn(pid_t *child, char *const *argv, const sigset_t *signal_mask) {
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, signal_mask);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
    int error = posix_spawnp(child, argv[0], NULL, &attributes, argv, environ);
    posix_spawnattr_destroy(&attributes);
    return error;
}

static int wait_and_forward(pid_t child, const sigset_t *signals) {
    int status = 0;
    while (waitpid(child, &status, WNOHANG) == 0) {
        siginfo_t info;
        int number = sigwaitinfo(signals, &info);
        /* The terminal's Ctrl-C has already reached the whole process group. */
        bool from_keyboard = (number == SIGINT || number == SIGQUIT) && info.si_code == SI_KERNEL;
        if (number > 0 && number != SIGCHLD && !from_keyboard)
            kill(child, number);
    }
    return status;
}

int process_run(char *const *argv) {
    static const int awaited[] = {SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
    sigset_t signals, original_mask;
    sigemptyset(&signals);
    for (size_t i = 0; i < sizeof awaited / sizeof *awaited; i++)
        sigaddset(&signals, awaited[i]);
    /* An inherited SIG_IGN would discard the child's status. */
    signal(SIGCHLD, SIG_DFL);
    sigprocmask(SIG_BLOCK, &signals, &original_mask);

    pid_t child;
    int error = spawn(&child, argv, &original_mask);
    int status = error ? 0 : wait_and_forward(child, &signals);
    sigprocmask(SIG_SETMASK, &original_mask, NULL);
    if (error) {
        fprintf(stderr, "tilerun: cannot run %s: %s\n", argv[0], strerror(error));
        return error == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_START;
    }
    if (WIFEXITED(status))
        return WEXITSTATUS(status);
    fprintf(stderr, "tilerun: %s ended by signal %d (%s)\n", argv[0], WTERMSIG(status),
            strsignal(WTERMSIG(status)));
    return EXIT_SIGNAL_BASE + WTERMSIG(status);
}
