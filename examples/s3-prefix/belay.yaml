policies:
  - file: policies/scratch-space.ts
