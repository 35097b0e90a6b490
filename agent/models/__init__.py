"""Who answers: a language model behind an adapter, or the built-in responder."""
