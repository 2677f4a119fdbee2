#include "init/inject.h"

#include <elf.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include "base/alloc.h"
#include "base/io.h"
#include "base/procfs.h"
#include "init/intercept.h"

#define ARGUMENTS 6
#define AUXV_MAX 4096
#define PAUSE_US 20
#define SYSCALL_STOP (SIGTRAP | 0x80)

#ifdef __x86_64__
static const char syscall_instruction[] = "\x0f\x05";

static struct user_regs_struct prepare_call(const struct injection *injection, long number,
					    const long arguments[static ARGUMENTS])
{
	struct user_regs_struct r = injection->registers;
	unsigned long long *const slots[] = { &r.rdi, &r.rsi, &r.rdx, &r.r10, &r.r8, &r.r9 };

	for (size_t i = 0; i < ARGUMENTS; i++)
		*slots[i] = (unsigned long long)arguments[i];
	r.rip = injection->instruction;
	r.rax = (unsigned long long)number;
	r.orig_rax = ULLONG_MAX; /* it is in no call that could be restarted */
	return r;
}

#define RESULT_OF(registers) ((long)(registers).rax)
#else
static const char syscall_instruction[] = "";

#define prepare_call(injection, number, arguments) ((injection)->registers)
#define RESULT_OF(registers) (-ENOSYS)
#endif

static bool exchange_registers(int request, pid_t tid, const struct user_regs_struct *registers)
{
	struct iovec area = { (void *)registers, sizeof(*registers) };

	return ptrace(request, tid, NT_PRSTATUS, &area) == 0;
}

/* It polls, as waitpid() could take the exit status that init's loop must get. */
static bool wait_for_stop(pid_t tid, siginfo_t *stop)
{
	AUTO_FREE char *path = xasprintf("/proc/%d/status", tid);

	while (ptrace(PTRACE_GETSIGINFO, tid, 0, stop) < 0) {
		AUTO_FREE char *status = procfs_read(AT_FDCWD, path);

		if (procfs_number(status, "TracerPid:") != (uint64_t)gettid() ||
		    procfs_find(status, "State:\tZ"))
			return false;
		usleep(PAUSE_US);
	}
	return true;
}

bool inject_wait(pid_t tid)
{
	siginfo_t stop;

	return wait_for_stop(tid, &stop);
}

/* A signal that the thread was about to get is blocked by now, so it goes back to its queue. */
static bool resume(pid_t tid, int request, siginfo_t *stop)
{
	bool ours;

	if (!wait_for_stop(tid, stop))
		return false;
	ours = stop->si_code == SYSCALL_STOP || stop->si_code >> 8 == PTRACE_EVENT_STOP;
	return ptrace(request, tid, 0, ours ? 0L : (long)stop->si_signo) == 0 &&
	       wait_for_stop(tid, stop);
}

static long call(const struct injection *injection, long number,
		 const long arguments[static ARGUMENTS])
{
	struct user_regs_struct registers = prepare_call(injection, number, arguments);
	siginfo_t stop;

	if (!exchange_registers(PTRACE_SETREGSET, injection->tid, &registers))
		return -ESRCH;
	/* It stops on the way in, and on the way out. */
	for (int stops = 0; stops < 2; stops += stop.si_code == SYSCALL_STOP)
		if (!resume(injection->tid, PTRACE_SYSCALL, &stop))
			return -ESRCH;
	return exchange_registers(PTRACE_GETREGSET, injection->tid, &registers) ?
		       RESULT_OF(registers) :
		       -ESRCH;
}

long inject_call(const struct injection *injection, long number, long a, long b, long c)
{
	return call(injection, number, (long[ARGUMENTS]){ a, b, c });
}

/* NOLINTBEGIN(performance-no-int-to-ptr): addresses in another process */
long inject_open(const struct injection *injection, const char *path, int flags)
{
	const struct iovec ours = { (void *)path, strlen(path) + 1 },
			   theirs = { (void *)injection->scratch, PATH_MAX };

	if (process_vm_writev(injection->tid, &ours, 1, &theirs, 1, 0) != (ssize_t)ours.iov_len)
		return -EFAULT;
	return inject_call(injection, SYS_openat, AT_FDCWD, injection->scratch, flags);
}

/* Every vDSO has one, for the clocks that it cannot read itself. Returns 0 if it is not there. */
static uint64_t find_instruction(pid_t tid)
{
	AUTO_FREE char *path = xasprintf("/proc/%d/auxv", tid);
	AUTO_BUF struct buf auxv = { 0 };
	struct iovec theirs = { 0 };
	char code[2 * PATH_MAX];
	const char *found;
	ssize_t len;

	if (!*syscall_instruction || read_file(AT_FDCWD, path, AUXV_MAX, &auxv) < 0)
		return 0;
	for (size_t i = 0; i < auxv.len / sizeof(Elf64_auxv_t); i++) {
		const Elf64_auxv_t *entry = (const Elf64_auxv_t *)(void *)auxv.data + i;

		if (entry->a_type == AT_SYSINFO_EHDR)
			theirs = (struct iovec){ (void *)entry->a_un.a_val, sizeof(code) };
	}
	len = process_vm_readv(tid, &(struct iovec){ code, sizeof(code) }, 1, &theirs, 1, 0);
	if (len < SELFMAG || memcmp(code, ELFMAG, SELFMAG) != 0)
		return 0;
	found = memmem(code, (size_t)len, syscall_instruction, strlen(syscall_instruction));
	return found ? (uintptr_t)theirs.iov_base + (uint64_t)(found - code) : 0;
}
/* NOLINTEND(performance-no-int-to-ptr) */

bool inject_begin(struct injection *injection, pid_t tid)
{
	static const long page[ARGUMENTS] = { 0, PATH_MAX, PROT_READ | PROT_WRITE,
					      MAP_PRIVATE | MAP_ANONYMOUS, -1 };
	const uint64_t all = UINT64_MAX;

	*injection = (struct injection){ .tid = tid };
	/* A program's own filter may kill it for a call that it never makes. */
	if (!exchange_registers(PTRACE_GETREGSET, tid, &injection->registers) ||
	    identity_has_own_filter(tid) || !(injection->instruction = find_instruction(tid)) ||
	    ptrace(PTRACE_SETOPTIONS, tid, 0, (long)PTRACE_O_TRACESYSGOOD) < 0 ||
	    ptrace(PTRACE_GETSIGMASK, tid, sizeof(all), &injection->blocked) < 0 ||
	    ptrace(PTRACE_SETSIGMASK, tid, sizeof(all), &all) < 0)
		return false;
	injection->scratch = call(injection, SYS_mmap, page);
	return true;
}

void inject_end(const struct injection *injection)
{
	const pid_t tid = injection->tid;
	siginfo_t stop;

	if (injection->scratch > 0)
		inject_call(injection, SYS_munmap, injection->scratch, PATH_MAX, 0);
	/* The kernel restarts a call only on its way out of the code that delivers signals. */
	if (ptrace(PTRACE_INTERRUPT, tid, 0, 0) == 0 && resume(tid, PTRACE_CONT, &stop) &&
	    exchange_registers(PTRACE_SETREGSET, tid, &injection->registers))
		(void)ptrace(PTRACE_SETSIGMASK, tid, sizeof(injection->blocked),
			     &injection->blocked);
}
