"""The encoder of texts, images and point clouds: a backbone gives each a vector, which the members share."""
