#include "trials.h"

#include "command.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <tilerun/comm.h>

/* Of each input; the rest is 0, and so takes no memory. */
enum { RANDOM_ELEMENTS = 1 << 18 };

/* One run of one kernel. */
typedef struct trial {
    const request *request;
    const tr_pto_kernel *kernel;
    int ranks;
    const char *given[TR_MAX_ARGS]; /* the value of an --arg, or NULL */
    char next_ranks[4 * MAX_RANKS]; /* the same for a peer: "1,2,0" */
    int64_t guesses[TR_MAX_ARGS], sizes[TR_MAX_ARGS];
    int64_t contents; /* of the buffers of integers */
    int passed, skipped;
    void *memory[MAX_RANKS][TR_MAX_ARGS];
    int64_t modelled_ns;
    char warnings[TR_PTO_MESSAGE_BYTES];
} trial;

/* ---- Arguments ---- */

static bool is_pointer(const tr_pto_param *param) { return param->kind <= TR_ARG_NODEP; }

static bool is_context(const trial *t, int i) {
    const tr_pto_param *param = &t->kernel->params[i];
    return t->kernel->communicates && param->kind == TR_ARG_IN && param->dtype == TR_I64;
}

/* The rank's entry in a list of numbers with commas, or the last. False if any is no number. */
bool read_value(const char *list, bool is_real, int rank, tr_arg *value) {
    for (int i = 0;; i++) {
        char *end;
        errno = 0;
        const tr_arg entry = is_real ? tr_f64(strtod(list, &end)) : tr_i64(strtoll(list, &end, 10));
        if (errno || end == list || (*end && *end != ','))
            return false;
        *value = i <= rank ? entry : *value;
        if (!*end)
            return true;
        list = end + 1;
    }
}

static tr_arg value_of(const trial *t, int i, int rank) {
    const bool is_real = t->kernel->params[i].kind == TR_ARG_F64;
    tr_arg value = is_real ? tr_f64(1) : tr_i64(t->guesses[i]);
    if (t->given[i])
        read_value(t->given[i], is_real, rank, &value);
    return value;
}

/* The parameter that NAME=VALUE sets, or -1. A name goes before a place. */
int param_set_by(const tr_pto_kernel *kernel, const char *setting) {
    const char *name = setting + (*setting == '%');
    const size_t length = strcspn(name, "=");
    for (int i = 0; i < kernel->param_count; i++)
        if (strlen(kernel->params[i].name) == length &&
            !strncmp(kernel->params[i].name, name, length))
            return i;
    char *end;
    const long place = strtol(setting, &end, 10);
    return isdigit((unsigned char)*setting) && *end == '=' && place < kernel->param_count
               ? (int)place
               : -1;
}

/* In a kernel that communicates, an integer that bounds no loop is most likely a peer. */
static void presume_peers(trial *t) {
    for (int rank = 0, length = 0; rank < t->ranks; rank++)
        length += snprintf(t->next_ranks + length, sizeof t->next_ranks - (size_t)length, "%s%d",
                           rank ? "," : "", (rank + 1) % t->ranks);
    for (int i = 0; i < t->kernel->param_count && t->kernel->communicates; i++)
        if (t->kernel->params[i].kind == TR_ARG_I64 && !t->kernel->params[i].per_trip)
            t->given[i] = t->next_ranks;
}

static int take_settings(trial *t) {
    presume_peers(t);
    for (int s = 0; s < t->request->setting_count; s++) {
        const char *setting = t->request->settings[s];
        const int i = param_set_by(t->kernel, setting);
        if (i < 0)
            continue;
        const tr_pto_param *param = &t->kernel->params[i];
        tr_arg value = {0};
        t->given[i] = strchr(setting, '=') + 1;
        if (!read_value(t->given[i], param->kind == TR_ARG_F64, 0, &value) ||
            (is_pointer(param) && value.as.i64 < 1))
            return usage_error(&check_command, "--arg %s: %%%s takes %s", setting, param->name,
                               is_pointer(param)           ? "a positive count of elements"
                               : param->kind == TR_ARG_F64 ? "a number"
                                                           : "an integer");
    }
    return EXIT_SUCCESS;
}

/* Returns the pointer whose size nothing bounds, or -1. */
static int find_sizes(trial *t) {
    const int count = t->kernel->param_count;
    memset(t->sizes, 0, sizeof t->sizes);
    for (int rank = 0; rank < t->ranks; rank++) {
        int64_t values[TR_MAX_ARGS], sizes[TR_MAX_ARGS];
        for (int i = 0; i < count; i++)
            values[i] = value_of(t, i, rank).as.i64;
        const bool is_sized = tr_pto_sizes(t->kernel, values, t->request->blocks, sizes) == TR_OK;
        for (int i = 0; i < count; i++) {
            int64_t size = t->given[i] ? values[i] : is_sized ? sizes[i] : -1;
            if (is_context(t, i) && size < TR_PTO_CONTEXT_WORDS)
                size = TR_PTO_CONTEXT_WORDS;
            if (size < 0 && is_pointer(&t->kernel->params[i]))
                return i;
            t->sizes[i] = size > t->sizes[i] ? size : t->sizes[i] + !t->sizes[i];
        }
    }
    return -1;
}

/* Signals start at 0. */
static bool holds_integers(const trial *t, int i) {
    const tr_pto_param *param = &t->kernel->params[i];
    return is_pointer(param) && param->dtype > TR_F64 && param->kind != TR_ARG_NODEP &&
           !is_context(t, i);
}

/* Floats from 0.5 to 1.5. Integers may be indices or counts, so they are small and all alike. */
static void fill(const tr_tensor *t, uint64_t seed, int64_t integer) {
    const bool is_real = t->dtype <= TR_F64;
    for (int64_t i = 0; t->data && (is_real || integer) && i < t->shape[0] && i < RANDOM_ELEMENTS;
         i++) {
        seed = seed * 6364136223846793005U + 1442695040888963407U;
        tr_from_double(t->dtype, (char *)t->data + i * tr_dtype_size(t->dtype),
                       is_real ? 0.5 + (double)(seed >> 40) * 0x1p-24 : (double)integer);
    }
}

/* ---- One run ---- */

/* Any pointer may be meant for a peer, so all but the contexts lie in a window. */
static tr_status open_window(tr_runtime *rt, const trial *t, tr_domain **domain) {
    tr_window_buffer buffers[TR_MAX_ARGS];
    int count = 0;
    for (int i = 0; i < t->kernel->param_count; i++) {
        const tr_pto_param *param = &t->kernel->params[i];
        if (is_pointer(param) && !is_context(t, i))
            buffers[count++] = (tr_window_buffer){param->name, param->dtype, TR_SHAPE(t->sizes[i])};
    }
    return count ? tr_domain_open(
                       rt, &(tr_domain_options){.buffers = buffers, .buffer_count = count}, domain)
                 : TR_OK;
}

static bool wrap_zeros(trial *t, int rank, int i, tr_tensor *tensor) {
    const tr_dtype dtype = t->kernel->params[i].dtype;
    const size_t element = (size_t)tr_dtype_size(dtype);
    void *memory = t->memory[rank][i] = element ? calloc((size_t)t->sizes[i], element) : NULL;
    *tensor = tr_wrap(memory, dtype, TR_SHAPE(t->sizes[i]));
    return memory;
}

static tr_status run_rank(tr_runtime *rt, void *user) {
    trial *t = user;
    const int rank = tr_rank(rt), count = t->kernel->param_count;
    tr_domain *domain = NULL;
    tr_status status = t->kernel->communicates ? open_window(rt, t, &domain) : TR_OK;
    tr_tensor tensors[TR_MAX_ARGS];
    tr_arg args[TR_MAX_ARGS];
    for (int i = 0; i < count && status == TR_OK; i++) {
        const tr_pto_param *param = &t->kernel->params[i];
        args[i] = is_pointer(param) ? tr_arg_of(param->kind, &tensors[i], 0) : value_of(t, i, rank);
        if (!is_pointer(param))
            continue;
        if (domain && !is_context(t, i))
            tensors[i] = tr_domain_buffer(domain, param->name);
        else if (!wrap_zeros(t, rank, i, &tensors[i]))
            return tr_refuse(rt, TR_ERR_MEMORY, "no memory for the %" PRId64 " elements of %%%s",
                             t->sizes[i], param->name);
        fill(&tensors[i], (uint64_t)i, holds_integers(t, i) ? t->contents : 0);
        if (is_context(t, i))
            tr_pto_context(rank, t->ranks, tensors[i].data);
    }
    if (status == TR_OK)
        tr_pto_submit_at(rt, t->kernel,
                         &(tr_task){.args = args, .arg_count = count, .blocks = t->request->blocks},
                         "tilerun check");
    if ((status = tr_wait(rt)) != TR_OK)
        return status;
    const char *warning = strstr(tr_summary(rt), "warning");
    if (warning && !*t->warnings)
        snprintf(t->warnings, sizeof t->warnings, "%s", warning);
    t->modelled_ns = tr_get_stats(rt).modelled_ns;
    return TR_OK;
}

static tr_status run(trial *t, const char *platform) {
    const tr_status status =
        tr_run_ranks(&(tr_options){.platform = platform, .ranks = t->ranks}, run_rank, t);
    for (int rank = 0; rank < t->ranks; rank++) {
        for (int i = 0; i < t->kernel->param_count; i++) {
            free(t->memory[rank][i]);
            t->memory[rank][i] = NULL;
        }
    }
    return status;
}

/* ---- Guessing the integers ---- */

static bool is_guessed(const trial *t, int i) {
    return t->kernel->params[i].kind == TR_ARG_I64 && !t->given[i];
}

/* All at 1, 0, 2 and 5; then each at 5 with the rest at 0, as a count beside indices would be.
 * A loop's bound counts in trips. Returns false past the last. */
static bool guess(trial *t, int attempt) {
    static const int64_t alike[] = {1, 0, 2, 5};
    const int chosen = attempt - (int)(sizeof alike / sizeof *alike);
    int count = 0;
    for (int i = 0; i < t->kernel->param_count; i++)
        if (is_guessed(t, i))
            t->guesses[i] = (t->kernel->params[i].per_trip ? t->kernel->params[i].per_trip : 1) *
                            (count++ == chosen ? 5
                             : chosen < 0      ? alike[attempt]
                                               : 0);
    return attempt == 0 || (count > 0 && chosen < (count > 1 ? count : 0));
}

static void report_failure(const trial *t) {
    const char *joint = " with";
    fprintf(stderr, "%s\ntilerun check: %s failed", tr_error(NULL), t->kernel->name);
    for (int i = 0; i < t->kernel->param_count; i++) {
        const char *name = t->kernel->params[i].name;
        if (is_guessed(t, i))
            fprintf(stderr, "%s --arg %s=%" PRId64, joint, name, t->guesses[i]);
        else if (t->given[i] == t->next_ranks)
            fprintf(stderr, "%s --arg %s=%s", joint, name, t->next_ranks);
        else
            continue;
        joint = "";
    }
    if (t->contents)
        fprintf(stderr, "%s %" PRId64 " throughout its buffers of integers",
                *joint ? joint : " and", t->contents);
    fputc('\n', stderr);
}

/* A guess may make no sense to the kernel, so misuse counts only if `is_strict`. */
static int try_guess(trial *t, const char *platform, bool is_strict) {
    const int unsized = find_sizes(t);
    if (unsized >= 0)
        return usage_error(&check_command,
                           "nothing bounds the views of %%%s; give its size with --arg %s=ELEMENTS",
                           t->kernel->params[unsized].name, t->kernel->params[unsized].name);
    const tr_status status = run(t, platform);
    const bool may_be_senseless = t->contents ? status != TR_ERR_CHECK : status == TR_ERR_KERNEL;
    if (status != TR_OK && (is_strict || !may_be_senseless)) {
        report_failure(t);
        return EXIT_FAILURE;
    }
    t->passed += status == TR_OK;
    t->skipped += status != TR_OK;
    return EXIT_SUCCESS;
}

static int try_guesses(trial *t, const char *platform, bool is_strict) {
    int status = EXIT_SUCCESS;
    for (int attempt = 0; status == EXIT_SUCCESS && guess(t, attempt); attempt++)
        status = try_guess(t, platform, is_strict);
    return status;
}

/* A loop's bound or a valid region may come from memory. The last suits a length in blocks. */
static int try_contents(trial *t, const char *platform) {
    static const int64_t contents[] = {1, 2, 5, 300};
    bool has_integers = false;
    for (int i = 0; i < t->kernel->param_count; i++)
        has_integers |= holds_integers(t, i);
    int status = EXIT_SUCCESS;
    for (size_t i = 0; has_integers && !status && i < sizeof contents / sizeof *contents; i++) {
        t->contents = contents[i];
        status = try_guesses(t, platform, false);
    }
    return status;
}

static int report_success(const trial *t, const char *platform) {
    const tr_pto_coverage covered = tr_pto_covered(t->kernel);
    if (covered.reached == 0 && covered.unreached > 0 && t->request->setting_count == 0)
        return usage_error(&check_command,
                           "no guessed input reaches %s, or any other work of %s; steer it there "
                           "with --arg or --blocks",
                           covered.first_unreached, t->kernel->name);
    fputs(t->warnings, stderr);
    if (covered.unreached > 0)
        fprintf(stderr,
                "%s: warning: no run reached this, so it is not checked (%d of %d operations)\n",
                covered.first_unreached, covered.unreached, covered.reached + covered.unreached);
    printf("%s: no race on %s in %d run%s", t->kernel->name, platform, t->passed,
           t->passed == 1 ? "" : "s");
    if (t->skipped > 0)
        printf("; %d more did not finish with the integers that were guessed", t->skipped);
    else if (t->passed == 1)
        printf("; %.1f us modelled", (double)t->modelled_ns * 1e-3);
    putchar('\n');
    return EXIT_SUCCESS;
}

static int try_all(trial *t, const char *platform) {
    int status = try_guesses(t, platform, false);
    /* A run of no trips must not vouch for an operation that fails whenever it is reached. */
    if (!status && (t->passed == 0 || tr_pto_covered(t->kernel).always_fails))
        status = try_guesses(t, platform, true);
    if (!status && tr_pto_covered(t->kernel).unreached > 0)
        status = try_contents(t, platform);
    return status ? status : report_success(t, platform);
}

int check_kernel(const request *r, const tr_pto_kernel *kernel, const char *platform) {
    trial t = {r, kernel, .ranks = r->ranks ? r->ranks : 1 + kernel->communicates};
    const int status = take_settings(&t);
    return status ? status : try_all(&t, platform);
}
