holdfast_library()
