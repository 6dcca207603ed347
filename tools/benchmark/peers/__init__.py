"""The programs that drive the peers. Each runs in its peer's own environment, so none may import streamhier."""
