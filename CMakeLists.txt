cmake_minimum_required(VERSION 3.16.3...3.19.7 FATAL_ERROR)

project(SimpleBAD LANGUAGES C CXX)

# The Extensions Index reads these addresses by pattern, so they are literal. A test keeps them in step with SimpleBAD.json.
set(EXTENSION_HOMEPAGE "https://example.invalid/SlicerSimpleBAD")
set(EXTENSION_CATEGORY "Neuroimaging")
set(EXTENSION_CONTRIBUTORS "The SimpleBAD contributors")
set(EXTENSION_DESCRIPTION "Shows where a head MRI departs from normal. For research, not diagnosis.")
set(EXTENSION_ICONURL "https://example.invalid/SlicerSimpleBAD/raw/main/Resources/Icons/SimpleBAD.png")
set(EXTENSION_SCREENSHOTURLS "https://example.invalid/SlicerSimpleBAD/raw/main/docs/images/demo.png")
set(EXTENSION_DEPENDS "PyTorch")

find_package(Slicer REQUIRED)
include(${Slicer_USE_FILE})

add_subdirectory(SimpleBAD)

file(GLOB_RECURSE library_scripts CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} SimpleBADLib/*.py)
file(GLOB_RECURSE library_resources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} SimpleBADLib/* Resources/*)
list(FILTER library_resources EXCLUDE REGEX "\\.py$|/__pycache__/|/\\.")
slicerMacroBuildScriptedModule(
  NAME SimpleBADLib
  SCRIPTS ${library_scripts}
  RESOURCES ${library_resources} LICENSE
  )

include(${Slicer_EXTENSION_GENERATE_CONFIG})
include(${Slicer_EXTENSION_CPACK})
