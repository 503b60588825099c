"""Whether the key is right, the model fits, and items work alike in every group."""
