"""Ways to make rare labels count: weights, regularisers on the features, and experts."""
