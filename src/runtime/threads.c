// The thread pool. A launch gives each thread a contiguous share of the work, the same from one launch to
// the next so that data stays in its cache. A thread eats its share from the front, then others' from the
// back. Workers join through a gate, which the caller closes once all work is taken: it waits only for
// those inside, never for one that is still waking.
//
// pthreadpool does not serve here: each of its launches makes a futex call and waits for every worker to
// check in, even one that has no core, and in a forked child it waits for workers that no longer exist.
#include "runtime/threads.h"

#include "base/integer.h"
#include "runtime/clock.h"
#include "runtime/limits.h"

#include <fenv.h>
#include <limits.h>
#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    STACK_BYTES = 8 << 20,
    // Waking a sleeper takes tens of microseconds, so a worker stays awake across short serial stretches.
    WORKER_SPIN_NANOSECONDS = 250000,
    CALLER_SPIN_NANOSECONDS = 100000,
    SHORTEST_NAP_NANOSECONDS = 50000,
    LONGEST_NAP_NANOSECONDS = 5000000,
    PAUSES_PER_LOOK_AT_CLOCK = 128,
    BITES = 4, // A thread takes this fraction of what is left of a share.
    GATE_OPEN = 1 << 30,
    GATE_CALLER_ASLEEP = 1 << 29,
    CALL_STEP = 2 * MAX_THREADS,
};

typedef struct {
    // The units not yet taken: the first in the low half, the end in the high half. Two cache lines, since
    // processors fetch them in pairs.
    _Alignas(128) _Atomic uint64_t range;
    _Alignas(128) atomic_bool is_working; // The rest is about the share's worker.
    pthread_t worker;
    struct timespec time_used; // When the caller last looked.
} Share;

typedef struct {
    ThreadTask task;
    void *state;
    int64_t begin, end, unit; // Shares count in units, so that a range fits in one word.
    int threads;
} Job;

static struct {
    _Alignas(128) _Atomic uint32_t call; // A launch's number times CALL_STEP, plus its thread count.
    _Atomic uint32_t gate;               // The GATE_ flags, plus the number of workers inside.
    atomic_int callers_processor;
    Job job;                        // Constant while the gate is open or anyone is inside.
    _Alignas(128) atomic_bool busy; // Held by the caller whose job runs. Guards `workers`.
    int workers;
    atomic_int available;
    _Atomic uint32_t sleepers; // The wake_bit of each worker that may be asleep.
    Share shares[MAX_THREADS];
} pool;

// Only the forking thread lives on in a child, which may also be given other processors.
static void forget_workers(void) {
    pool.gate = pool.sleepers = 0;
    pool.workers = pool.available = 0;
    pool.busy = false;
}

__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(NULL, NULL, forget_workers);
}

// 0 if the variable holds anything but a positive number. Unset or empty, it sets no cap.
static int64_t read_cap(void) {
    const char *text = getenv("FUSEE_THREADS");
    if (!text || !*text)
        return MAX_THREADS;
    char *end;
    int64_t cap = strtoll(text, &end, 10);
    return *end || cap < 1 ? 0 : smaller(cap, MAX_THREADS);
}

bool threads_check_cap(Error *error) {
    return read_cap() ||
           fail(error, "FUSEE_THREADS must be a whole number from 1 up, not '%s'", getenv("FUSEE_THREADS"));
}

int threads_available(void) {
    if (!pool.available)
        pool.available = (int)smaller(process_processors(), larger(read_cap(), 1));
    return pool.available;
}

static void futex_wait(_Atomic uint32_t *word, uint32_t expected, uint32_t bits) {
    syscall(SYS_futex, word, FUTEX_WAIT_BITSET_PRIVATE, expected, NULL, NULL, bits);
}

static void futex_wait_briefly(_Atomic uint32_t *word, uint32_t expected, long nanoseconds) {
    syscall(SYS_futex, word, FUTEX_WAIT_PRIVATE, expected, &(struct timespec){.tv_nsec = nanoseconds});
}

static void futex_wake(_Atomic uint32_t *word, uint32_t bits) {
    syscall(SYS_futex, word, FUTEX_WAKE_BITSET_PRIVATE, INT_MAX, NULL, NULL, bits);
}

static uint32_t wake_bit(int thread) {
    return 1U << smaller(thread - 1, 31);
}

// Spins for a microsecond or two. Returns whether the word stayed as it was.
static bool stays(_Atomic uint32_t *word, uint32_t value) {
    for (int turn = 0; turn < PAUSES_PER_LOOK_AT_CLOCK; turn++) {
        if (atomic_load_explicit(word, memory_order_relaxed) != value)
            return false;
#ifdef __x86_64__
        __builtin_ia32_pause();
#endif
    }
    return true;
}

static void work(const Job *job, int thread) {
    for (int step = 0; step < job->threads; step++) {
        _Atomic uint64_t *share = &pool.shares[(thread + step) % job->threads].range;
        for (uint64_t range = *share; (uint32_t)range < range >> 32;) {
            int64_t first = (uint32_t)range, end = (int64_t)(range >> 32);
            int64_t bite = ceiling_divide(end - first, BITES);
            uint64_t rest = step ? range - ((uint64_t)bite << 32) : range + (uint64_t)bite;
            if (!atomic_compare_exchange_weak(share, &range, rest))
                continue;
            int64_t begin = job->begin + (step ? end - bite : first) * job->unit;
            job->task(job->state, begin, smaller(begin + bite * job->unit, job->end), thread);
            range = *share;
        }
    }
}

// Returns the first call after `seen` that wants this thread.
static uint32_t await_call(uint32_t seen, int thread) {
    int64_t deadline = clock_nanoseconds() + WORKER_SPIN_NANOSECONDS;
    for (;;) {
        bool unchanged = stays(&pool.call, seen);
        uint32_t call = pool.call;
        if (call != seen && thread < (int)(call % CALL_STEP))
            return call;
        seen = call;
        if (clock_nanoseconds() > deadline) {
            pool.sleepers |= wake_bit(thread);
            futex_wait(&pool.call, seen, wake_bit(thread));
        } else if (unchanged) {
            sched_yield(); // The caller may be waiting for this very core.
        }
    }
}

// Linux tends to start and to wake a thread on its caller's processor, above all in a virtual machine, and
// takes milliseconds to move it. Barring that processor for a moment moves it at once.
static bool processors_but(int processor, cpu_set_t *allowed, cpu_set_t *others) {
    if (processor < 0 || sched_getaffinity(0, sizeof *allowed, allowed) != 0)
        return false;
    *others = *allowed;
    CPU_CLR(processor, others);
    return CPU_COUNT(others) > 0;
}

static void leave_callers_processor(void) {
    cpu_set_t allowed, others;
    int processor = sched_getcpu();
    if (processor == pool.callers_processor && processors_but(processor, &allowed, &others) &&
        sched_setaffinity(0, sizeof others, &others) == 0)
        sched_setaffinity(0, sizeof allowed, &allowed);
}

static void *serve(void *share) {
    int thread = (int)((Share *)share - pool.shares);
    fesetmode(FE_DFL_MODE); // A thread inherits its creator's.
    for (uint32_t call = 0;;) {
        call = await_call(call, thread);
        if ((int)(call % CALL_STEP) <= pool.available)
            leave_callers_processor();
        if (!(pool.gate & GATE_OPEN))
            continue;
        if (atomic_fetch_add(&pool.gate, 1) & GATE_OPEN) {
            Job job = pool.job;
            atomic_store_explicit(&pool.shares[thread].is_working, true, memory_order_relaxed);
            if (thread < job.threads)
                work(&job, thread);
            atomic_store_explicit(&pool.shares[thread].is_working, false, memory_order_relaxed);
        }
        if (--pool.gate == GATE_CALLER_ASLEEP)
            futex_wake(&pool.gate, FUTEX_BITSET_MATCH_ANY);
    }
    return NULL;
}

// If the system refuses a thread, the work is shared among those that there are.
static void start_workers(int count) {
    pthread_attr_t attributes;
    sigset_t signals;
    sigfillset(&signals); // Signals are for the host program's threads, but for a worker's own faults.
    sigdelset(&signals, SIGSEGV);
    sigdelset(&signals, SIGBUS);
    pthread_attr_init(&attributes);
    pthread_attr_setsigmask_np(&attributes, &signals);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    cpu_set_t allowed, others;
    bool starts_elsewhere = processors_but(sched_getcpu(), &allowed, &others);
    if (starts_elsewhere)
        pthread_attr_setaffinity_np(&attributes, sizeof others, &others);
    for (pthread_t worker; pool.workers < count; pool.workers++) {
        if (pthread_create(&worker, &attributes, serve, &pool.shares[pool.workers + 1]) != 0)
            break;
        if (starts_elsewhere)
            pthread_setaffinity_np(worker, sizeof allowed, &allowed);
        pthread_setname_np(worker, "fusee");
        pool.shares[pool.workers + 1].worker = worker;
    }
    pthread_attr_destroy(&attributes);
}

static void call_workers(int threads) {
    // Bits are cleared before the call changes: afterwards, one might be that of a worker which has already
    // answered the call and is going back to sleep.
    uint32_t wanted = threads > 1 ? 2 * wake_bit(threads - 1) - 1 : 0, asleep = pool.sleepers & wanted;
    if (asleep)
        pool.sleepers &= ~asleep;
    pool.call = (pool.call / CALL_STEP + 1) * CALL_STEP + (uint32_t)threads;
    asleep |= pool.sleepers & wanted;
    if (asleep)
        futex_wake(&pool.call, asleep);
}

// A worker whose clock stands still has lost its processor to another program, and would wait milliseconds
// for it while the caller's stands idle. Returns whether one was moved there.
static bool lend_processor(void) {
    for (Share *share = pool.shares + 1; share <= pool.shares + pool.workers; share++) {
        struct timespec before = share->time_used;
        clockid_t clock;
        if (!share->is_working || pthread_getcpuclockid(share->worker, &clock) != 0 ||
            clock_gettime(clock, &share->time_used) != 0 || before.tv_nsec != share->time_used.tv_nsec ||
            before.tv_sec != share->time_used.tv_sec)
            continue;
        cpu_set_t allowed, mine;
        CPU_ZERO(&mine);
        CPU_SET(sched_getcpu(), &mine);
        if (pthread_getaffinity_np(share->worker, sizeof allowed, &allowed) != 0)
            return false;
        CPU_AND(&mine, &mine, &allowed);
        if (pthread_setaffinity_np(share->worker, sizeof mine, &mine) == 0)
            pthread_setaffinity_np(share->worker, sizeof allowed, &allowed);
        return true;
    }
    return false;
}

static void close_gate(void) {
    long nap = SHORTEST_NAP_NANOSECONDS;
    uint32_t inside = pool.gate &= ~(uint32_t)GATE_OPEN;
    for (int64_t deadline = 0; inside; inside = pool.gate) {
        if (!stays(&pool.gate, inside))
            continue;
        if (!deadline)
            deadline = clock_nanoseconds() + CALLER_SPIN_NANOSECONDS;
        if (clock_nanoseconds() < deadline)
            continue;
        inside = pool.gate |= GATE_CALLER_ASLEEP;
        if (inside != GATE_CALLER_ASLEEP) {
            nap =
                lend_processor() ? LONGEST_NAP_NANOSECONDS : smaller(nap + nap / 4, LONGEST_NAP_NANOSECONDS);
            futex_wait_briefly(&pool.gate, inside, nap);
        }
        pool.gate &= ~(uint32_t)GATE_CALLER_ASLEEP;
    }
}

static void share_out(Job job) {
    if (pool.workers < job.threads - 1)
        start_workers(job.threads - 1);
    job.threads = (int)smaller(job.threads, pool.workers + 1);
    job.unit = ceiling_divide(job.end - job.begin, INT32_MAX);
    int64_t units = ceiling_divide(job.end - job.begin, job.unit);
    for (int64_t thread = 0, first = 0; thread < job.threads; thread++) {
        int64_t end = units * (thread + 1) / job.threads;
        atomic_store_explicit(&pool.shares[thread].range, (uint64_t)(end << 32 | first),
                              memory_order_relaxed);
        first = end;
    }
    pool.job = job;
    atomic_store_explicit(&pool.callers_processor, sched_getcpu(), memory_order_relaxed);
    pool.gate |= GATE_OPEN;
    call_workers(job.threads);
    work(&job, 0);
    close_gate();
}

void threads_run(int threads, int64_t count, ThreadTask task, void *state) {
    // While another launch has the pool, this one gets on alone and asks again after each bite.
    for (int64_t begin = 0, end; begin < count; begin = end) {
        int useful = (int)smaller(smaller(threads, MAX_THREADS), count - begin);
        if (useful > 1 && !atomic_exchange(&pool.busy, true)) {
            share_out((Job){.task = task, .state = state, .begin = begin, .end = count, .threads = useful});
            atomic_store_explicit(&pool.busy, false, memory_order_release);
            return;
        }
        end = useful > 1 ? begin + ceiling_divide(count - begin, (int64_t)BITES * useful) : count;
        task(state, begin, end, 0);
    }
}
