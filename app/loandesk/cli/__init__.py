"""The `loandesk` command. Commands import heavy modules lazily, so that --help starts quickly."""
