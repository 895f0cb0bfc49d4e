"""The one exception for a user's mistake."""


class UserError(ValueError):
    """Something the user can put right. The message says what was expected, what was found and what to do."""
