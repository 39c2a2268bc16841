"""Models that run in this process, on transformers and diffusers (the `local` extra)."""
