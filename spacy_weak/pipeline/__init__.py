"""The spaCy component: its factory, initialization, serialization and batch prediction."""
