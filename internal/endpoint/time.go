package endpoint

import (
	"encoding/binary"
	"errors"
	"fmt"
	"strconv"
	"strings"
)

// Package time cannot stand in between: a date may be 0000-00-00, and a time -838:59:59.

var errMalformedTime = errors.New("a date or time is malformed")

// numbersOf reads the numbers of a date or time, and its fraction in microseconds.
func numbersOf(text string, into []uint16) (count int, micros uint32, err error) {
	whole, fraction, _ := strings.Cut(text, ".")
	for part := range strings.FieldsFuncSeq(whole, func(r rune) bool { return r == '-' || r == ' ' || r == ':' }) {
		n, err := strconv.ParseUint(part, 10, 16)
		if err != nil || count == len(into) {
			return 0, 0, errMalformedTime
		}
		into[count] = uint16(n)
		count++
	}
	n, err := strconv.ParseUint((fraction + "000000")[:6], 10, 32)
	return count, uint32(n), err
}

func appendDate(packet []byte, text string) ([]byte, error) {
	var n [6]uint16
	count, micros, err := numbersOf(text, n[:])
	if err != nil || count != 3 && count != 6 {
		return nil, errMalformedTime
	}
	var size byte
	switch {
	case micros != 0:
		size = 11
	case n[3]|n[4]|n[5] != 0:
		size = 7
	case n[0]|n[1]|n[2] != 0:
		size = 4
	}
	end := len(packet) + 1 + int(size)
	packet = append(packet, size, byte(n[0]), byte(n[0]>>8), byte(n[1]), byte(n[2]), byte(n[3]), byte(n[4]), byte(n[5]))
	return binary.LittleEndian.AppendUint32(packet, micros)[:end], nil
}

func appendTime(packet []byte, text string) ([]byte, error) {
	var n [3]uint16
	count, micros, err := numbersOf(text, n[:])
	if err != nil || count != 3 {
		return nil, errMalformedTime
	}
	var size, negative byte = 8, 0
	if micros != 0 {
		size = 12
	}
	if strings.HasPrefix(text, "-") {
		negative = 1
	}
	end := len(packet) + 1 + int(size)
	packet = binary.LittleEndian.AppendUint32(append(packet, size, negative), uint32(n[0]/24))
	return binary.LittleEndian.AppendUint32(append(packet, byte(n[0]%24), byte(n[1]), byte(n[2])), micros)[:end], nil
}

// dateText reads an argument, which leaves out the zeros at its end.
func dateText(data []byte, withTime bool) (string, error) {
	if n := len(data); n != 0 && n != 4 && n != 7 && n != 11 {
		return "", errMalformedTime
	}
	var b [11]byte
	copy(b[:], data)
	clock, err := clockText(uint64(b[4]), b[5:])
	text := fmt.Sprintf("%04d-%02d-%02d", binary.LittleEndian.Uint16(b[:]), b[2], b[3])
	if withTime {
		text += " " + clock
	}
	return text, err
}

func timeText(data []byte) (string, error) {
	if n := len(data); n != 0 && n != 8 && n != 12 {
		return "", errMalformedTime
	}
	var b [12]byte
	copy(b[:], data)
	text, err := clockText(24*uint64(binary.LittleEndian.Uint32(b[1:]))+uint64(b[5]), b[6:])
	if b[0] != 0 {
		text = "-" + text
	}
	return text, err
}

// clockText takes the minutes, the seconds and four bytes of microseconds.
func clockText(hours uint64, rest []byte) (string, error) {
	text := fmt.Sprintf("%02d:%02d:%02d", hours, rest[0], rest[1])
	switch micros := binary.LittleEndian.Uint32(rest[2:]); {
	case micros >= 1e6:
		return "", errMalformedTime
	case micros != 0:
		text += fmt.Sprintf(".%06d", micros)
	}
	return text, nil
}
