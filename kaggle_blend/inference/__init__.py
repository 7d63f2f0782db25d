"""Using a finished run: predicting new rows with its kept models, and making it again from its recipes."""
