#!/bin/sh
# Stands in for scontrol. The job's fields are shell variables in the file $FAKE_SLURM/job, where `before` and
# `before_requeue` may also hold a command. Requeues that take effect are listed in $FAKE_SLURM/requeues.
state=RUNNING reason=None requeue=1 restarts=0 batch=1 start=1700000000 left=600 preempted=None excluded='(null)'
before='' before_requeue=''
. "$FAKE_SLURM/job"
eval "$before"
case $1 in
show)
    [ "$SLURM_TIME_FORMAT" = %s ] || exit 1
    cat <<END
JobId=$3 JobName=a JobState=FAILED Requeue=0
   JobState=$state Reason=$reason Dependency=(null)
   Requeue=$requeue Restarts=$restarts BatchFlag=$batch Reboot=0 ExitCode=0:0
   StartTime=$start EndTime=$(($(date +%s) + left)) Deadline=N/A
   PreemptEligibleTime=$start PreemptTime=$preempted
   ReqNodeList=(null) ExcNodeList=$excluded
   Comment=a JobState=FAILED Restarts=9
END
    ;;
requeue)
    eval "$before_requeue"
    shift
    [ "$1" != Incomplete ] || [ $state = RUNNING ] || exit 0
    echo "$*" >>"$FAKE_SLURM/requeues"
    echo "state=COMPLETING restarts=$((restarts + 1))" >>"$FAKE_SLURM/job"
    # shellcheck disable=SC2046
    kill $(cat "$FAKE_SLURM/tasks") 2>/dev/null || true
    ;;
esac
