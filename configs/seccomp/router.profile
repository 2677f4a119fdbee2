# router: for agentrun's own router, once it is locked down. No agent can run under it.
# No exec, no new process, no Unix socket that could be connected, and nothing that changes a file or a namespace.

default ENOSYS

# Upstream connections and look-ups, in the host's network
allow socket if arg0 == AF_INET, AF_INET6 and arg1 & 0xf == SOCK_STREAM and arg2 == IPPROTO_IP, IPPROTO_TCP
allow socket if arg0 == AF_INET, AF_INET6 and arg1 & 0xf == SOCK_DGRAM and arg2 == IPPROTO_IP, IPPROTO_UDP
allow socketpair if arg0 == AF_UNIX and arg1 & 0xf == SOCK_STREAM
allow connect accept4 shutdown getsockname getpeername getsockopt setsockopt

# Moving bytes
allow read readv write writev recvfrom recvmsg recvmmsg sendto sendmsg sendmmsg
allow splice pipe2 close
allow fcntl if arg1 == F_GETFD, F_SETFD, F_GETFL, F_SETFL, F_GETPIPE_SZ, F_SETPIPE_SZ
allow ioctl if arg1 == FIONREAD, FIONBIO, SIOCOUTQ      # how much a socket holds

# The event loop
allow epoll_ctl epoll_wait epoll_pwait epoll_pwait2 poll ppoll timerfd_settime
allow clock_gettime clock_getres gettimeofday restart_syscall

# Memory, but never new code
allow brk munmap mremap madvise
allow mmap mprotect if arg2 & PROT_EXEC == 0

# The C library and c-ares: query ids, hash seeds, locks, the host name
allow getrandom futex getpid gettid uname fstat lseek

# They also look for their files, and carry on without them
deny ENOENT open openat stat newfstatat statx access faccessat faccessat2 readlink readlinkat

# Ending, by abort() too. The sanitizers need the signal stack
allow exit exit_group tgkill rt_sigaction rt_sigprocmask rt_sigreturn sigaltstack

# Only a subverted router would try these
kill execve execveat fork vfork ptrace
