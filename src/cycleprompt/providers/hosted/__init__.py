"""The parts of the client for OpenAI-compatible servers. `providers.openai` combines them."""
