# Completion of tokentape for fish.
function __tokentape_candidates
    set -l words (commandline -opc)
    set -l previous $words[-1]
    set -l current (commandline -ct)
    set -l flag ''
    if string match -q -- '--*=*' "$current"
        set -l parts (string split -m 1 -- = $current)
        set previous $parts[1]
        set current $parts[2]
        set flag $previous=
    end
    set -l program (string replace -r '^~' $HOME -- $words[1])
    command -q $program; or test -x $program; or return 1
    set -l candidates ($program __complete "$words[2]" "$previous" "$current" 2>/dev/null)
    set -q candidates[1]; and printf '%s\n' $flag$candidates
end

complete -c tokentape -n '__tokentape_candidates >/dev/null' -f -a '(__tokentape_candidates)'
