"""Text generation with transformers, which is imported only when it is called."""
