- id: cycleprompt-check
  name: Code does what its docstrings say
  entry: cycleprompt check --allow-empty # not in `args`, which the user's own would replace
  language: python
  types_or: [python, jupyter]
  require_serial: true # one process at a time may use the run directory
