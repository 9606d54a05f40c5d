"""From users' tables to codes and numbers, and from those to sufficient statistics."""
