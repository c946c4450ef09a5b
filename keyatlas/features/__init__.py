"""One package per feature. Each imports only `keyatlas.core` and the features below it."""
