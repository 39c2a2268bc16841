"""Programs that run inside the sandbox. They import only the standard library and `support`."""
