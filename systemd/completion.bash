# SPDX-License-Identifier: MIT
# shellcheck shell=bash disable=SC2154
# Completion for jitdumpctl and jitdumpd. Verbs, options and operands are read from --help.

_jitdump_offer() {
        mapfile -t COMPREPLY < <(compgen -W "$1" -- "$cur")
}

# Prints the lines of $help that describe options, without their descriptions.
_jitdump_option_lines() {
        sed -nE '/^  -/ { s/^  //; s/  .*//; p }' <<<"$help"
}

_jitdump_options() {
        _jitdump_offer "--help $(_jitdump_option_lines | grep -oE -- '(^| )--[a-z][a-z-]*')"
}

# Prints what stands for the value of an option, such as FILE or tsc|monotonic, if it takes one.
_jitdump_placeholder() {
        [[ $1 =~ ^-[a-zA-Z-]+$ ]] || return 0
        _jitdump_option_lines |
                sed -nE "s/^(-., )?$1(, --[a-z-]+)? ([A-Z]+|[a-z-]+(\|[a-z-]+)+)( .*)?\$/\3/p"
}

# Fails unless the word being completed is an option's value.
_jitdump_value() {
        local placeholder
        placeholder=$(_jitdump_placeholder "$prev")

        case $placeholder in
        "") return 1 ;;
        *"|"*) _jitdump_offer "${placeholder//|/ }" ;;
        FILE | PATH) _filedir ;;
        DIR | DIRECTORY) _filedir -d ;;
        CAPTURE) _jitdump_captures "$program" ;;
        PID) _pids ;;
        esac
        return 0
}

# Prints the name that the usage line gives to the operand being completed.
_jitdump_operand() {
        local i n=0 names
        read -ra names < <(sed -E '1!d; s/\[(-|OPTION)[^]]*\]//g; s/ -[^ ]+ [A-Z]+//g; s/[][]//g' \
                <<<"$help")
        names=("${names[@]:3}")

        for ((i = 2; i < cword; i++)); do
                if [[ $(_jitdump_placeholder "${words[i]}") ]]; then
                        ((i++))
                elif [[ ${words[i]} != -* ]]; then
                        ((n++))
                fi
        done
        if ((n >= ${#names[@]})) && [[ ${names[*]} == *... ]]; then
                n=$((${#names[@]} - 1))
        fi
        echo "${names[n]-}"
}

_jitdump_captures() {
        _jitdump_offer "$("$1" list 2>/dev/null | awk 'NR > 1 && $1 ~ /^[[:alnum:]._-]+$/ { print $1 }')"
        [[ -z $cur ]] || _filedir
}

_jitdumpctl() {
        # shellcheck disable=SC2034
        local cur prev words cword split help i program=$1
        _init_completion -s || return
        __expand_tilde_by_ref program

        if ((cword == 1)); then
                help=$("$program" --help 2>/dev/null)
                if [[ $cur == -* ]]; then
                        _jitdump_options
                else
                        _jitdump_offer "$(sed -nE '/^Verbs:/,/^$/ s/^  ([a-z-]+) .*/\1/p' <<<"$help")"
                fi
                return
        fi

        help=$("$program" "${words[1]}" --help 2>/dev/null) || return
        if [[ ${help%%$'\n'*} == *"-- COMMAND"* ]]; then
                for ((i = 2; i < COMP_CWORD; i++)); do
                        if [[ ${COMP_WORDS[i]} == -- ]]; then
                                _command_offset $((i + 1))
                                return
                        fi
                done
        fi

        _jitdump_value && return
        if [[ $cur == -* ]]; then
                _jitdump_options
                return
        fi
        case $(_jitdump_operand) in
        CAPTURE* | A | B) _jitdump_captures "$program" ;;
        PID*) _pids ;;
        *FILE* | PATH* | *DATA* | RECORDING*) _filedir ;;
        DIR*) _filedir -d ;;
        esac
}

_jitdumpd() {
        # shellcheck disable=SC2034
        local cur prev words cword split help program=$1
        _init_completion -s || return
        __expand_tilde_by_ref program

        help=$("$program" --help 2>/dev/null)
        _jitdump_value || _jitdump_options
}

complete -F _jitdumpctl jitdumpctl
complete -F _jitdumpd jitdumpd
