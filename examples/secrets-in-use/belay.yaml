policies:
  - file: policies/*.yaml
