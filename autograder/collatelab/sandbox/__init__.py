"""Containment: run each submission in a process that can reach nothing else, within limits.

The grader starts one warm process, which imports torch. For each submission that forks a keeper,
which forks the child that runs the student's code, and later kills all that the child started.

In the grader       launcher (start here), handle, limits, usage, file_view, launch_settings
Linux's processes   forking (the grader's end), warm, keeper, child_main
Kinds of isolation  jail (the steps), namespaces with mounts, account, and landlock with
                    broker, loopback and paused_call
With no fork        portable (the grader's end), portable_keeper, process_tree
The system          linux, syscalls, seccomp, procfs, scratch

docs/sandbox.md says what is promised.
"""
