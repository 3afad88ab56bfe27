# Types each argument after the first, and a tab, at an interactive zsh. Prints what the line has
# become, after anything else that the shell shows. The first argument is the folder with _aie.
zmodload zsh/zpty
zpty shell zsh -fi
zpty -w shell "fpath=(${(q)1:A} \$fpath); autoload -U compinit; compinit -u -D; PS1="
zpty -w shell 'show() { print -r -- "LINE<$BUFFER>"END; BUFFER= }; zle -N show; bindkey ^G show'
zpty -w shell 'print RE""ADY'
zpty -r shell shown '*READY*'
for line in "${@:2}"; do
  zpty -w -n shell "$line"$'\t\C-g'
  zpty -r shell shown '*>END*'
  print -r -- "$shown"
done
zpty -d shell
