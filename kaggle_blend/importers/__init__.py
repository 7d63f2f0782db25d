"""Other people's predictions, matched to the competition's rows and columns."""
