# Settings for `reproseed agent`. Each is optional.

# Text that differs between a recording and its replay without mattering.
# normalize:
#   - {pattern: 'job-\d+', replace: job-N}

# Large folders that git ignores and that a replay writes to. They are copied into its worktree.
# copy: [node_modules]

# What a replay may read besides the project and the programs on your PATH.
# sandbox_folders: [~/.rustup]

# Dollars for a million tokens, which `minimize` needs to keep to its budget.
# prices:
#   my-model: {input: 3, output: 15}
