# Completion of tokentape for bash 3.2 or later.
_tokentape() {
  local command='' previous=${COMP_WORDS[COMP_CWORD - 1]} current=${COMP_WORDS[COMP_CWORD]} line
  ((COMP_CWORD > 1)) && command=${COMP_WORDS[1]}
  # From version 4, bash makes three words of --flag=value.
  if [[ $current == = ]]; then
    current=''
  elif [[ $previous == = ]]; then
    previous=${COMP_WORDS[COMP_CWORD - 2]}
  elif [[ $current == --*=* ]]; then
    previous=${current%%=*} current=${current#*=}
  fi
  COMPREPLY=()
  while IFS= read -r line; do
    [[ -n $line ]] && COMPREPLY+=("${line%%$'\t'*}")
  done <<<"$("${1/#\~/$HOME}" __complete "$command" "$previous" "$current" 2>/dev/null)"
}
complete -o default -F _tokentape tokentape
