"""A folder that keeps memes, their scores and the decisions on them. It knows nothing of models or HTTP."""
