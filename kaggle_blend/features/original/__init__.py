"""The data set that a contest was made from: matching it to train, and what `auto` makes of it."""
