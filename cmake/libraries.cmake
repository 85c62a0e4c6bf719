# Finds the libraries that the programs link, each as the target cubek::NAME. If any is missing, one error names all
# the packages to install.
set(missing_on_debian "")
set(missing_on_fedora "")

macro(cubek_lacks debian_package fedora_package)
  string(APPEND missing_on_debian " ${debian_package}")
  string(APPEND missing_on_fedora " ${fedora_package}")
endmacro()

# `module` is pkg-config's name for the library, perhaps with a least version.
macro(cubek_needs name module debian_package fedora_package)
  if(PKG_CONFIG_FOUND)
    pkg_check_modules(CUBEK_${name} QUIET IMPORTED_TARGET GLOBAL ${module})
  endif()
  if(CUBEK_${name}_FOUND)
    add_library(cubek::${name} ALIAS PkgConfig::CUBEK_${name})
  else()
    cubek_lacks(${debian_package} ${fedora_package})
  endif()
endmacro()

find_package(Threads REQUIRED)
find_package(PkgConfig)
if(NOT PKG_CONFIG_FOUND)
  cubek_lacks(pkg-config pkgconf)
endif()

cubek_needs(cjson libcjson libcjson-dev cjson-devel)
cubek_needs(sodium libsodium libsodium-dev libsodium-devel)
cubek_needs(uv libuv>=1.43 libuv1-dev libuv-devel)
cubek_needs(sqlite sqlite3>=3.35 libsqlite3-dev sqlite-devel)
cubek_needs(png libpng libpng-dev libpng-devel)
cubek_needs(jpeg libjpeg libjpeg-dev libjpeg-turbo-devel)
cubek_needs(exif libexif libexif-dev libexif-devel)
cubek_needs(zip minizip libminizip-dev minizip-compat-devel)

# libcsv has no pkg-config file.
find_library(CUBEK_CSV_LIBRARY csv)
if(CUBEK_CSV_LIBRARY)
  add_library(cubek::csv UNKNOWN IMPORTED)
  set_target_properties(cubek::csv PROPERTIES IMPORTED_LOCATION ${CUBEK_CSV_LIBRARY})
else()
  cubek_lacks(libcsv-dev libcsv-devel)
endif()

# DLPack is one header.
find_path(CUBEK_DLPACK_INCLUDE dlpack/dlpack.h)
if(CUBEK_DLPACK_INCLUDE)
  add_library(cubek::dlpack INTERFACE IMPORTED)
  set_target_properties(cubek::dlpack PROPERTIES INTERFACE_INCLUDE_DIRECTORIES ${CUBEK_DLPACK_INCLUDE})
else()
  cubek_lacks(libdlpack-dev dlpack-devel)
endif()

if(missing_on_debian)
  # Indented lines are not wrapped, so each command can be copied.
  message(FATAL_ERROR "Building cubekd needs libraries that are missing or too old. Install them, and try again.\n"
    "On Debian or Ubuntu:\n  sudo apt-get install${missing_on_debian}\n"
    "On Fedora:\n  sudo dnf install${missing_on_fedora}\n")
endif()
