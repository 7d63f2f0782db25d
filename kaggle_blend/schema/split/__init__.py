"""How the data was split into train and test, and folds that imitate it."""
