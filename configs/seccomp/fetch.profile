# fetch: for agentrun's own client of image registries, once it is locked down. No agent can run
# under it. No exec, no new process, no named Unix socket, and nothing that changes a file.

default ENOSYS

# Connections and look-ups, in the host's network. libcurl wakes its threads through a pair
allow socket if arg0 == AF_INET, AF_INET6 and arg1 & 0xf == SOCK_STREAM and arg2 == IPPROTO_IP, IPPROTO_TCP
allow socket if arg0 == AF_INET, AF_INET6 and arg1 & 0xf == SOCK_DGRAM and arg2 == IPPROTO_IP, IPPROTO_UDP
allow socketpair if arg0 == AF_UNIX and arg1 & 0xf == SOCK_STREAM
allow connect shutdown getsockname getpeername getsockopt setsockopt pipe pipe2 eventfd2

# Moving bytes
allow read readv write writev recvfrom recvmsg sendto sendmsg sendmmsg close poll ppoll
allow fcntl if arg1 == F_GETFD, F_SETFD, F_GETFL, F_SETFL
allow ioctl if arg1 == FIONREAD, FIONBIO

# Its root holds only copies of the resolver's settings, and the certificates
allow openat if arg2 & O_ACCMODE == O_RDONLY
allow fstat stat newfstatat statx lseek

# Threads
allow clone if arg0 & CLONE_THREAD == CLONE_THREAD
allow futex rseq set_robust_list sched_getaffinity sched_yield

# Memory, but never new code
allow brk munmap mremap madvise
allow mmap mprotect if arg2 & PROT_EXEC == 0

# The C library and OpenSSL
allow clock_gettime clock_getres gettimeofday clock_nanosleep restart_syscall
allow getrandom getpid gettid getuid geteuid getgid getegid uname sysinfo

# Ending, by abort() too. The sanitizers need the signal stack
allow exit exit_group tgkill rt_sigaction rt_sigprocmask rt_sigreturn sigaltstack

# Only a subverted program would try these
kill execve execveat fork vfork ptrace
