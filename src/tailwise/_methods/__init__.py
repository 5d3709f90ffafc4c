"""How a method's name becomes a recipe of parts."""
