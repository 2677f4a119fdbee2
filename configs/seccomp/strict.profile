# strict: what ordinary programs need, and no more. `default` and `nested` add to it.
# The last rule that matches a call decides. See docs/kernel.md for the format.

# A call that is not listed looks like one this kernel lacks, which libraries know how to do without.
default ENOSYS

# Descriptors
allow read write readv writev pread64 pwrite64 preadv pwritev preadv2 pwritev2 lseek
allow close close_range dup dup2 dup3 fcntl flock pipe pipe2
allow sendfile splice tee copy_file_range                       # cp, cat and web servers
allow poll ppoll select pselect6
allow epoll_create epoll_create1 epoll_ctl epoll_wait epoll_pwait epoll_pwait2
allow eventfd eventfd2 signalfd signalfd4 memfd_create

# Files: the mounts and Landlock decide which
allow open openat openat2 creat access faccessat faccessat2
allow stat lstat fstat newfstatat statx statfs fstatfs readlink readlinkat getdents getdents64
allow getcwd chdir fchdir umask mkdir mkdirat rmdir unlink unlinkat
allow rename renameat renameat2 link linkat symlink symlinkat
allow mknod mknodat                                             # FIFOs; a device takes a capability
allow chmod fchmod fchmodat fchmodat2 chown fchown lchown fchownat
allow utime utimes utimensat futimesat truncate ftruncate fallocate
allow fsync fdatasync sync_file_range fadvise64 readahead
allow getxattr lgetxattr fgetxattr listxattr llistxattr flistxattr    # ls -l reads ACLs
allow setxattr lsetxattr fsetxattr removexattr lremovexattr fremovexattr    # cp -p copies them
allow inotify_init inotify_init1 inotify_add_watch inotify_rm_watch

# Devices: there are only the sandbox's own
allow ioctl
deny EPERM ioctl if arg1 == TIOCSTI, TIOCLINUX                  # these type into a terminal
deny EPERM ioctl if arg1 == TIOCSETD                            # loads line-discipline modules

# Memory
allow brk mmap munmap mremap mprotect madvise msync mincore mseal
allow mlock mlock2 munlock mlockall munlockall                  # RLIMIT_MEMLOCK bounds them
allow membarrier map_shadow_stack                               # run-time libraries

# Processes and threads
allow fork vfork execve execveat exit exit_group wait4 waitid
deny EPERM clone unshare setns
allow clone if arg0 & CLONE_NEWUSER|CLONE_NEWNS|CLONE_NEWPID|CLONE_NEWNET|CLONE_NEWIPC|CLONE_NEWUTS|CLONE_NEWCGROUP == 0
deny ENOSYS clone3                  # a filter cannot read its flags; on ENOSYS, libc uses clone
allow arch_prctl set_tid_address set_robust_list rseq           # thread start-up
allow futex futex_waitv futex_wake futex_wait futex_requeue
allow getpid getppid gettid getpgid getpgrp getsid setpgid setsid pidfd_open
allow prctl seccomp                                             # a program may only tighten itself
allow landlock_create_ruleset landlock_add_rule landlock_restrict_self
allow getrlimit setrlimit getrusage times getpriority
allow prlimit64                                                 # init itself refuses it for init
allow sched_yield sched_getaffinity sched_getparam getcpu
allow sched_getscheduler sched_get_priority_max sched_get_priority_min

# Init has to run for the sandbox to end, so nothing may slow it down
allow setpriority sched_setaffinity sched_setparam sched_setscheduler
deny EPERM setpriority if arg1 == 1
deny EPERM setpriority if arg0 & 3 != 0                         # a whole group, or user
deny EPERM sched_setaffinity sched_setparam sched_setscheduler if arg0 == 1

# Identity: one uid is mapped, so there is nothing to change to
allow getuid geteuid getresuid getgid getegid getresgid getgroups capget capset
allow setuid setreuid setresuid setfsuid setgid setregid setresgid setfsgid setgroups

# Signals: the pid namespace decides to whom
allow rt_sigaction rt_sigprocmask rt_sigreturn rt_sigpending rt_sigsuspend rt_sigtimedwait
allow rt_sigqueueinfo rt_tgsigqueueinfo sigaltstack pause restart_syscall
allow kill tkill tgkill pidfd_send_signal

# Time, and facts about the machine
allow clock_gettime clock_getres gettimeofday time nanosleep clock_nanosleep
allow alarm getitimer setitimer timerfd_create timerfd_settime timerfd_gettime
allow timer_create timer_settime timer_gettime timer_getoverrun timer_delete
allow uname sysinfo getrandom

# Sockets, of the kinds that the network namespace confines. That leaves out vsock, which reaches
# the hypervisor, packet sockets, and the rare protocols that would load a kernel module.
deny EAFNOSUPPORT socket socketpair
deny EPROTONOSUPPORT socket if arg0 == AF_INET, AF_INET6 and arg1 & 0xf == SOCK_STREAM and arg2 == 132, 262    # SCTP, MPTCP
deny EPERM socket if arg0 == AF_INET, AF_INET6 and arg1 & 0xf == SOCK_RAW
deny EPERM socket if arg0 == AF_PACKET
deny EOPNOTSUPP socketpair if arg0 == AF_INET, AF_INET6
allow socket socketpair if arg0 == AF_UNIX
allow socket if arg0 == AF_INET, AF_INET6 and arg1 & 0xf == SOCK_STREAM, SOCK_DGRAM and arg2 == 0, IPPROTO_TCP, IPPROTO_UDP
allow socket if arg0 == AF_NETLINK and arg2 == NETLINK_ROUTE    # getaddrinfo lists interfaces
allow bind listen accept accept4 connect shutdown getsockname getpeername getsockopt setsockopt
allow sendto sendmsg sendmmsg recvfrom recvmsg recvmmsg

# Refused as the kernel refuses an ordinary user, so that the program's own message makes sense
deny EPERM mount umount2 pivot_root chroot sethostname setdomainname
deny EPERM ptrace process_vm_readv process_vm_writev
deny EPERM bpf perf_event_open userfaultfd open_by_handle_at syslog
deny EPERM settimeofday clock_settime reboot acct swapon swapoff vhangup iopl ioperm
deny EPERM init_module finit_module delete_module kexec_load kexec_file_load

# Named, so that nobody takes them for an oversight
deny ENOSYS io_uring_setup io_uring_enter io_uring_register     # its requests bypass this filter
deny ENOSYS add_key request_key keyctl                          # keyrings belong to the host's uid
