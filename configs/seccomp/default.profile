# default: compilers, language run-times, databases and debuggers work.
# No new namespaces, mounts, bpf, io_uring, keyrings, vsock, packet sockets or terminal injection.

include strict

# Debuggers and sanitizers: they can see only the sandbox's processes, and init is not dumpable
allow ptrace process_vm_readv process_vm_writev kcmp pidfd_getfd get_robust_list
allow personality if arg0 & 0xfff9fff7 == 0     # PER_LINUX32, UNAME26 and ADDR_NO_RANDOMIZE
allow personality if arg0 == 0xffffffff         # only asks

# Databases and scientific code: the ipc namespace is the sandbox's own
allow shmget shmat shmdt shmctl semget semop semtimedop semctl msgget msgsnd msgrcv msgctl
allow mq_open mq_unlink mq_timedsend mq_timedreceive mq_notify mq_getsetattr
allow io_setup io_destroy io_submit io_cancel io_getevents io_pgetevents
allow get_mempolicy set_mempolicy set_mempolicy_home_node mbind # BLAS and the JVM place memory
allow pkey_alloc pkey_free pkey_mprotect                        # V8 guards its code pages

# sshd: the kernel still refuses everyone but the root of a sandbox with many users
allow chroot

# Everyday tools
allow sync syncfs cachestat vmsplice name_to_handle_at
allow getxattrat setxattrat listxattrat removexattrat
allow ioprio_get ioprio_set sched_getattr sched_setattr sched_rr_get_interval    # ionice, chrt
deny EPERM ioprio_set if arg1 == 1              # but not on init
deny EPERM ioprio_set if arg0 & 2 == 2          # nor on a whole group, or user
deny EPERM sched_setattr if arg0 == 1
allow adjtimex clock_adjtime                    # reading; to set the clock takes a host capability
allow unshare if arg0 & CLONE_NEWUSER|CLONE_NEWNS|CLONE_NEWPID|CLONE_NEWNET|CLONE_NEWIPC|CLONE_NEWUTS|CLONE_NEWCGROUP|CLONE_NEWTIME == 0
allow socket if arg0 == AF_INET, AF_INET6 and arg1 & 0xf == SOCK_DGRAM and arg2 == IPPROTO_ICMP, IPPROTO_ICMPV6    # ping
allow socket if arg0 == AF_NETLINK and arg2 == NETLINK_SOCK_DIAG    # ss
