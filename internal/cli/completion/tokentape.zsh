#compdef tokentape

_tokentape() {
  local name='' previous=${words[CURRENT - 1]}
  local -a candidates
  ((CURRENT > 2)) && name=${words[2]}
  compset -P 1 '--*=' && previous=${IPREFIX%=}
  candidates=(${(f)"$(${(Q)~words[1]} __complete "$name" "$previous" "$PREFIX" 2>/dev/null)"})
  if (($#candidates)); then
    candidates=(${candidates%$'\t'})
    candidates=(${candidates/$'\t'/:})
    _describe tokentape candidates
  else
    _files
  fi
}

# The file is either found in fpath, as the body of this function, or sourced.
if [[ ${funcstack[1]} == _tokentape ]]; then
  _tokentape "$@"
else
  compdef _tokentape tokentape
fi
