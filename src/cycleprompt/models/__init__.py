"""Model protocols, capabilities, endpoints and pricing."""
