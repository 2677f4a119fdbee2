#!/bin/sh
# Stands in for git inside a live workspace. Git cannot write a held-back path there, and finds that
# out only when it has written the other files. So this refuses such a command before it starts.
#
# The list "held" has the workspace on its first line, and then one path on each.

git() {
	/run/agentrun-live/bin/git "$@"
}

# Refuses if `git ARGUMENTS` lists a held-back path.
check_listed() {
	paths=$(
		{
			read -r workspace
			[ "$(git rev-parse --show-toplevel)" = "$workspace" ] || exit
			set -- "$@" -- ':(top,literal).git'
			while IFS= read -r path; do set -- "$@" ":(top,literal)$path"; done
			git "$@"
		} 2>/dev/null </run/agentrun-live/held
	)
	[ -n "$paths" ] || return 0
	printf '%s\n' "agentrun: git $command was not run, because it would change these paths:" \
		"$paths" "They are read-only in this sandbox. Ask the user to run the command outside it." >&2
	exit 1
}

check() {
	check_listed diff --name-only --no-relative --no-renames "$@"
}

# Prints the commit that a word means, also where git would make a branch from a remote's.
commit() {
	[ "$1" = - ] && set -- '@{-1}'
	git rev-parse -q --verify "$1^{commit}" 2>/dev/null ||
		git for-each-ref --count=1 --format='%(objectname)' "refs/remotes/*/$1" 2>/dev/null
}

# Sets `first`, `second` and `onto` to the command's operands, and `has` to its options.
read_arguments() {
	first='' second='' more='' onto='' has=' '
	while [ $# -gt 0 ]; do
		case $command/$1 in
		*/--)
			[ $# -gt 1 ] && more=1
			return
			;;
		*/--onto | */--onto=*) onto=${1#--onto} onto=${onto#=} onto=${onto:-$2} ;;
		esac
		case $command/$1 in
		checkout/-[bB] | checkout/-[!-]*[bB] | switch/-[cC] | switch/-[!-]*[cC] | */--create | \
			*/--force-create | */--orphan | */--onto | merge/-[mFsX] | rebase/-[xsX] | \
			*/--exec | */--message | */--strategy | */--strategy-option | stash/-m | \
			cherry-pick/-[mX] | revert/-[mX] | pull/-[sX] | */--depth)
			has="$has$1 "
			[ $# -gt 1 ] && shift
			;;
		*/-?*) has="$has$1 " ;;
		*) if [ -z "$first" ]; then first=$1; elif [ -z "$second" ]; then second=$1; else more=1; fi ;;
		esac
		shift
	done
}

has() {
	for option; do
		case $has in *" $option "*) return 0 ;; esac
	done
	return 1
}

check_move() {
	to=$(commit "${1:-HEAD}")
	[ -n "$to" ] || return 0
	if has -f --force --hard --discard-changes; then check "$to"; else check HEAD "$to"; fi
}

check_merge() {
	to=$(commit "${1:-@{upstream\}}")
	[ -z "$to" ] || check "HEAD...$to"
}

check_rebase() {
	if has -i --interactive -x --exec || [ -n "$onto" ] ||
		! git merge-base --is-ancestor "$1" HEAD 2>/dev/null; then
		check_move "$1"
	fi
}

check_stash() {
	case $first in
	'' | push | save)
		[ -z "$second$more" ] || [ "$first" = save ] || return 0
		check HEAD
		! has -u -qu --include-untracked || check_listed ls-files -o --exclude-standard
		;;
	pop | apply) check "${second:-stash}^" "${second:-stash}" ;;
	esac
}

check_command() {
	read_arguments "$@"
	has -h --help --abort --continue --skip --quit -p --patch && return
	case $command in
	checkout | switch) [ -n "$second$more" ] || check_move "$first" ;;
	reset) ! has --hard --merge --keep || check_move "$first" ;;
	merge) check_merge "$first" ;;
	rebase)
		check_move "$second"
		has --root || check_rebase "${onto:-${first:-@{upstream\}}}"
		;;
	pull)
		has --dry-run && return
		git fetch -q ${first:+"$first"} ${second:+"$second"} 2>/dev/null </dev/null || return 0
		if has -r --rebase || { ! has --no-rebase && [ "$(git config pull.rebase)" = true ]; }; then
			check_rebase FETCH_HEAD
		else
			check_merge FETCH_HEAD
		fi
		;;
	cherry-pick | revert)
		case $first in *..*) check "${first%%..*}" "${first##*..}" ;; *) check "$first^" "$first" ;; esac
		;;
	stash) check_stash ;;
	esac
}

find_command() {
	while [ $# -gt 0 ]; do
		command=$1
		shift
		case $command in
		-C) cd "$1" 2>/dev/null && [ $# -gt 0 ] && shift || return 0 ;;
		-c) [ $# -gt 0 ] && shift || return 0 ;;
		--git-dir* | --work-tree* | --namespace*) return 0 ;;
		-*) ;;
		checkout | switch | reset | merge | rebase | pull | cherry-pick | revert | stash)
			check_command "$@"
			return 0
			;;
		*) return 0 ;;
		esac
	done
}

case ${0##*/} in git-*) set -- "${0##*git-}" "$@" ;; esac
case " $* " in
*" checkout "* | *" switch "* | *" reset "* | *" merge "* | *" rebase "* | *" pull "* | \
	*" cherry-pick "* | *" revert "* | *" stash "*)
	(find_command "$@") || exit 1
	;;
esac
exec /run/agentrun-live/bin/git "$@"
